# The server image, from deploy/containers/Containerfile, where your nodes can pull it. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The nodes that have a GPU.
nodeSelector:
  telewarp.internal/gpu: "true"
tolerations: []
priorityClassName: system-node-critical
# NVIDIA's driver comes into the pod through NVIDIA's container runtime, whose class is usually "nvidia".
runtimeClassName: ""

# The part of each device's memory that pods can ask for. The rest is for drivers and remote tenants.
memoryPercent: 90
# Offer the CPU of a node that has no usable GPU.
useCpu: false
# The [daemon] and [default] sections of the daemon's settings. A change needs no restart.
settings: ""
# How long a daemon that is told to stop waits for running programs.
stopSeconds: 60
# More options and variables for the daemon, and its container's resources. A memory limit covers all workers.
extraArgs: []
env: []
resources: {}

# Tenants that reach the daemons through the Service. Each gets the Secret RELEASE-NAME.
remoteTenants: {}
#  batch:
#    namespace: jobs
#    settings: {memory: 4G, weight: 2}
clusterDomain: cluster.local

# Make a PodMonitor for the Prometheus operator. The pods have the prometheus.io annotations anyway.
podMonitor: false

# On the nodes. Two releases cannot share a node.
hostFolder: /var/lib/telewarp-node
kubeletFolder: /var/lib/kubelet
