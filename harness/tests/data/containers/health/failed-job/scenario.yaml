description: Fails, since a Job of the release's CronJob fails after `helm` has passed.
steps:
  - {name: install, helm: chart}
  - run: kubectl create job backup-now --from=cronjob/backup
  - {wait: job/backup-now, for: condition=Failed}
