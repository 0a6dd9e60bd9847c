# Kubernetes places it on a node with 2 GiB of GPU memory free. Any image will do, with no Telewarp in it.
apiVersion: v1
kind: Pod
metadata:
  name: local
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: debian:12-slim
      command: [nvidia-smi]
      securityContext: {runAsUser: 1000}
      resources:
        limits:
          telewarp.internal/memory-gib: 2
