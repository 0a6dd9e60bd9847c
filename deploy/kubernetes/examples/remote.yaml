# On any node, as the remote tenant `batch`. The first container copies the client for an image that has none.
apiVersion: v1
kind: Pod
metadata:
  name: remote
spec:
  restartPolicy: Never
  initContainers:
    - name: client
      image: telewarp-client
      command: [sh, -c, "cd /usr && cp -dR --parents bin/telewarp lib/telewarp /telewarp"]
      volumeMounts: [{name: client, mountPath: /telewarp}]
  containers:
    - name: app
      image: debian:12
      command: [/telewarp/bin/telewarp, run, --, nvidia-smi]
      envFrom: [{secretRef: {name: telewarp-batch}}]
      securityContext: {runAsUser: 1000}
      volumeMounts: [{name: client, mountPath: /telewarp, readOnly: true}]
  volumes: [{name: client, emptyDir: {}}]
