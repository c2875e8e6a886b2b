description: Passes with a warning. The container exits twice, and then stays up.
steps:
  - include: ../app.yaml
    vars: {script: "echo >>/state/runs; test $(wc -l </state/runs) -gt 2 || { sleep 1; echo no database; exit 1; }; sleep 600", liveness: 600, patience: 3m}
