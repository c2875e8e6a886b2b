# A reusable workflow. It runs every version of the caller's matrix.toml, a job per shard, keeps the history on a
# branch, and publishes the report on GitHub Pages. docs/ci.md shows how to call it.
name: Reusable nightly

on:
  workflow_call:
    inputs:
      backends:
        description: Words of the form RANGE=BACKEND.
        type: string
        # Hosted runners use cgroup v2, under which no kubelet older than 1.19 starts.
        default: ..1.18=hybrid 1.19..=kind
      working-directory:
        description: The folder of matrix.toml.
        type: string
        default: .
      from:
        description: As for the action, `release` or `source`.
        type: string
        default: release
      pages:
        description: Whether to publish the report on GitHub Pages.
        type: boolean
        default: true
      publish-artifacts:
        description: Whether the published report includes the cells' full logs and objects.
        type: boolean
        default: false

# The project has a folder of its own. Helm would load our files with a chart at its root, and cargo would build them
# with its toolchain.
env:
  NIGHTLY_BACKENDS: ${{ inputs.backends }}
  NIGHTLY_ARTIFACTS: ${{ inputs.publish-artifacts }}
  SCRIPTS: ${{ github.workspace }}/.kubematrix-action/ci

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
      repository: ${{ steps.own.outputs.repository }}
      commit: ${{ steps.own.outputs.commit }}
    steps:
      # Where this file is from. The `github` context describes the caller.
      - id: own
        env:
          JOB: ${{ toJSON(job) }}
        run: |
          repository=$(jq --exit-status --raw-output .workflow_repository <<<"$JOB")
          commit=$(jq --exit-status --raw-output .workflow_sha <<<"$JOB")
          printf 'repository=%s\ncommit=%s\n' "$repository" "$commit" >>"$GITHUB_OUTPUT"
      - uses: actions/checkout@v6
        with:
          path: project
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ steps.own.outputs.repository }}
          ref: ${{ steps.own.outputs.commit }}
          path: .kubematrix-action
          persist-credentials: false
      - uses: ./.kubematrix-action
        with:
          repository: ${{ steps.own.outputs.repository }}
          from: ${{ inputs.from }}
          cache: "false"
      - id: plan
        working-directory: project/${{ inputs.working-directory }}
        run: |
          shards=$("$SCRIPTS/nightly" shards)
          echo "shards=$shards" >>"$GITHUB_OUTPUT"

  shard:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@v6
        with:
          path: project
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ${{ needs.plan.outputs.repository }}
          ref: ${{ needs.plan.outputs.commit }}
          path: .kubematrix-action
          persist-credentials: false
      - uses: ./.kubematrix-action
        with:
          repository: ${{ needs.plan.outputs.repository }}
          from: ${{ inputs.from }}
          working-directory: project/${{ inputs.working-directory }}
          cache: shard-${{ matrix.shard }}
      - working-directory: project/${{ inputs.working-directory }}
        env:
          SHARD: ${{ matrix.shard }}
        run: '"$SCRIPTS/nightly" shard "$SHARD"'
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: kubematrix-shard-${{ strategy.job-index }}
          path: project/${{ inputs.working-directory }}/reports/nightly/shards
          overwrite: true

  # A red night is published too. This job's status is the verdict on the whole.
  report:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
    outputs:
      site: ${{ steps.site.outcome == 'success' && format('site-{0}', github.run_attempt) || '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          path: project
      - uses: actions/checkout@v6
        with:
          repository: ${{ needs.plan.outputs.repository }}
          ref: ${{ needs.plan.outputs.commit }}
          path: .kubematrix-action
          persist-credentials: false
      - uses: ./.kubematrix-action
        with:
          repository: ${{ needs.plan.outputs.repository }}
          from: ${{ inputs.from }}
          cache: "false"
      - uses: actions/download-artifact@v8
        with:
          pattern: kubematrix-shard-*
          path: reports/nightly/shards
          merge-multiple: true
      - working-directory: project
        run: '"$SCRIPTS/history" pull ../reports/nightly/history'
      - run: '"$SCRIPTS/nightly" report'
      - id: site
        if: ${{ !cancelled() && hashFiles('reports/nightly/site/index.html') }}
        uses: actions/upload-pages-artifact@v4
        with:
          name: site-${{ github.run_attempt }}
          path: reports/nightly/site
      - if: ${{ !cancelled() && hashFiles('reports/nightly/site/index.html') }}
        run: |
          cat reports/nightly/site/summary.md >>"$GITHUB_STEP_SUMMARY"
          cd project
          "$SCRIPTS/history" push ../reports/nightly/history

  # It has the caller's permissions. If it named its own, a caller without Pages would have to grant them too.
  publish:
    needs: report
    if: ${{ !cancelled() && inputs.pages && needs.report.outputs.site }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
        with:
          artifact_name: ${{ needs.report.outputs.site }}
