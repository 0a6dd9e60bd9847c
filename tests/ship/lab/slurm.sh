#!/usr/bin/env bash
# The Slurm recipe of docs/install.md. It needs the packages, which service.sh installs.
source tests/ship/lab/checks.sh

# Slurm looks its host up only where there is an address other than loopback's.
ip link add lab0 type veth peer name lab1
ip address add 10.99.0.1/24 dev lab0
ip link set lab0 up
cat >/etc/slurm/slurm.conf <<'END'
ClusterName=lab
SlurmctldHost=lab
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
PartitionName=all Nodes=ALL Default=YES
GresTypes=gpumem
NodeName=lab Gres=gpumem:72
END
echo 'NodeName=lab Name=gpumem Count=72 Flags=CountOnly' >/etc/slurm/gres.conf
systemctl start munge
slurmctld -c
slurmd -c
eventually says idle sinfo
job=(runuser -u ann -- srun --chdir / --gres=gpumem:8 telewarp run --devices best --memory 8G --)
"${job[@]}" /programs/basic
says 'not available' srun --gres=gpumem:73 true
passed "Slurm counts GPU memory, and runs a job"
