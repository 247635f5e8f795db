#!/usr/bin/env bash
# Runs its arguments while a one-machine Slurm is up on the loopback address, then stops what it started.
# It needs root, and Debian's slurm-wlm and munge. Partition "gpu" has a stand-in device that cannot compute.
set -euo pipefail

conf=/etc/slurm/slurm.conf # jobs look for it here, whatever the environment says
if [ -e "$conf" ]; then
  echo "$conf exists: this machine already has a Slurm, which this script must not disturb." >&2
  exit 1
fi
state=$(mktemp -d)
daemons=()
stop() {
  scancel --user root 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$state" "$conf" /etc/slurm/gres.conf
}
trap stop EXIT

chmod 755 "$state"
mkdir "$state/spool"
mknod "$state/gpu0" c 1 3
mungekey --create --keyfile "$state/munge.key"
host=$(hostname -s)
cat >"$conf" <<EOF
ClusterName=striate
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=3600
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:1
PartitionName=cpu Nodes=ALL Default=YES
PartitionName=gpu Nodes=ALL
EOF
echo "Name=gpu File=$state/gpu0" >/etc/slurm/gres.conf

munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" &>"$state/munged.log" &
daemons+=($!)
until [ -S "$state/munge.socket" ] || [ $SECONDS -gt 20 ]; do sleep 0.1; done
slurmctld -D &>"$state/slurmctld.log" &
daemons+=($!)
slurmd -D &>"$state/slurmd.log" &
daemons+=($!)
until sinfo --noheader 2>/dev/null | grep -q idle; do
  if [ $SECONDS -gt 60 ]; then
    tail "$state"/*.log >&2
    exit 1
  fi
  sleep 0.5
done

"$@"
