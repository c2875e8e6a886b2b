apiVersion: v1
kind: Pod
metadata: {name: caller}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          until wget -qO /dev/null http://app:8080; do sleep 1; done
          while sleep 0.3; do timeout 20 wget -qO /dev/null http://app:8080 && echo UP || echo DOWN; done
