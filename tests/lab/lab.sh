#!/bin/bash
# A laptop, a head and a worker in namespaces, joined by a bridge that leads nowhere. `make cluster-test` runs it.
# Usage, as root: lab.sh VENV DATA MODEL WORK
set -euo pipefail
if [ $$ != 1 ]; then
  # `ray stop` and `ray down` kill by name, so nothing below may see this machine's processes.
  exec unshare --net --pid --mount --fork --mount-proc --kill-child bash "$0" "$@"
fi
venv=$1 data=$2 model=$3 work=$4
project=$(cd "$(dirname "$0")/../.." && pwd)
cd "$work"

mount -t tmpfs lab /run
mkdir /run/sshd /run/home /run/ray /run/shared
replace() { cat > "etc-$1" && mount --bind "etc-$1" "/etc/$1"; }
echo "root:x:0:0::/run/home:/bin/bash
$(grep -v '^root:' /etc/passwd)" | replace passwd
printf '127.0.0.1 localhost %s\n10.77.0.2 head\n10.77.0.3 worker\n' "$(hostname)" | replace hosts
printf '%s: files\n' hosts passwd group shadow | replace nsswitch.conf

ip link set lo up
ip link add bridge0 up type bridge
ip address add 10.77.0.1/24 dev bridge0
ip address add 8.8.8.8/32 dev bridge0  # Ray learns a node's address from its route to this one
for key in user host; do ssh-keygen -q -t ed25519 -N '' -f $key; done
quiet="TMPDIR=/run/ray RAY_TMPDIR=/run/ray RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled HF_HUB_OFFLINE=1"
printf '%s\n' "HostKey $work/host" "AuthorizedKeysFile $work/user.pub" "StrictModes no" "UsePAM yes" "PidFile none" \
  "PasswordAuthentication no" "SetEnv $quiet" > sshd.conf

for node in head:2 worker:3; do
  name=${node%:*}
  mkdir -p $name/home $name/ray
  ln -s "$venv" $name/home/venv
  echo '. ~/.bashrc' > $name/home/.bash_profile
  ip netns add $name
  ip link add $name up master bridge0 type veth peer name eth0 netns $name
  printf '%s\n' "link set lo up" "link set eth0 up" "address add 10.77.0.${node#*:}/24 dev eth0" \
    "route add 8.8.8.8 via 10.77.0.1" | ip -n $name -batch -
  # A node sees neither the data nor, afterwards, another node's home.
  ip netns exec $name unshare --pid --uts --mount --fork --mount-proc --kill-child bash -ec '
    hostname $0; mount --bind $0/home /run/home; mount --bind $0/ray /run/ray
    for hidden in "$1" head worker; do mount -t tmpfs hidden "$hidden"; done
    /usr/sbin/sshd -D -f sshd.conf -E $PWD/sshd-$0.log & wait' $name "$data" &
done

export HOME=/run/home PATH=$venv/bin:$PATH $quiet
mkdir laptop-home && mount --bind laptop-home /run/home
# The shipped file, with this lab's addresses, one CPU a node, and no install, since there is no network.
python - "$project/cluster/local.yaml" "$work" <<'PYTHON'
import sys, yaml
config = yaml.safe_load(open(sys.argv[1]))
config["provider"] |= {"head_ip": "10.77.0.2", "worker_ips": ["10.77.0.3"]}
config["auth"] = {"ssh_user": "root", "ssh_private_key": f"{sys.argv[2]}/user"}
config["setup_commands"] = [line for line in config["setup_commands"] if "pip install" not in line]
for role in ("head", "worker"):
    config[f"{role}_start_ray_commands"][-1] += " --num-cpus=1 --object-store-memory=400000000"
yaml.safe_dump(config, open("lab.yaml", "w"))
PYTHON
lab=$work/lab.yaml
on() { ssh -q -i "$work/user" -o StrictHostKeyChecking=no "$@"; }
cd "$project"
sleep 1

ray up -y --no-config-cache "$lab"
ray rsync-up "$lab" "$data/" '~/data/'
ray rsync-up "$lab" "$model/" '~/model/'
study="cd ~/raydebias && python -m raydebias.study hans_tiny --data-dir ~/data --workers 2 --trials 1 --seeds 0"
study+=" --set model.name=/run/home/model --set data.train_rows=6000"
ray exec "$lab" "$study" > "$work/unshared.log" 2>&1 || true
doctor="cd ~/raydebias && raydebias doctor demo --workers 2 --storage /run/shared"
ray exec "$lab" "$doctor" > "$work/doctor.log" 2>&1 || true

# The head is lost once one run has finished, with everything on its disk but the inputs.
ray exec "$lab" "$study --storage /run/shared" > "$work/lost.log" 2>&1 &
until grep -qs result.json /run/shared/*/record/copied.json; do kill -0 $!; sleep 0.5; done
on head 'pkill -9 -f "[r]aydebias.study"; cp -r raydebias/runs/hans_tiny /run/shared/lost; rm -r raydebias/runs'
ray down -y "$lab"
ray up -y --no-config-cache "$lab"
ray exec "$lab" "$study --storage /run/shared" > "$work/resumed.log"
cp -r /run/shared/lost "$work/lost"
ray rsync-down "$lab" '~/raydebias/runs/hans_tiny/' "$work/fetched/"

ray exec "$lab" 'ray job submit -- python -m raydebias.study demo --trials 1 --seeds 0 --out ~/job --storage /run/shared'

ray exec "$lab" 'cd ~/raydebias && raydebias ui runs/hans_tiny' -p 5000 > "$work/ui.log" 2>&1 &
for _ in $(seq 120); do grep -q workflowType "$work/ui.log" && break; sleep 1; done
address=$(grep -o 'http://127.0.0.1:5000/[0-9a-f]*' "$work/ui.log")
curl --silent --noproxy '*' "$address/api/2.0/mlflow/experiments/search?max_results=5" > "$work/mlflow.json"
ray down -y "$lab"

# The Slurm script over both nodes, with SSH standing in for srun.
mkdir /run/shared/bin
cp "$work/user" /run/shared/key
cp "$project/cluster/slurm.sh" /run/shared
cat > /run/shared/bin/srun <<'SRUN'
#!/bin/bash
while [[ $1 == --* ]]; do shift; done
{ export -p | grep ' RAY_'; printf '%q ' "$@"; } | ssh -q -i /run/shared/key -o StrictHostKeyChecking=no worker bash -l
SRUN
chmod +x /run/shared/bin/srun
on head 'rm -f ray_bootstrap_config.yaml; PATH=/run/shared/bin:~/venv/bin:$PATH SLURM_JOB_NUM_NODES=2 SLURM_JOB_ID=7 \
  SLURMD_NODENAME=head SLURM_CPUS_PER_TASK=1 bash /run/shared/slurm.sh demo --trials 0 --seeds 0 --workers 2 \
  --out /run/shared/slurm > /run/shared/slurm.log 2>&1 < /dev/null' || cat /run/shared/slurm.log
cp -r /run/shared/slurm "$work/slurm"
