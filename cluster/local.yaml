# A lab's own machines, which need SSH, rsync and Python 3.11 or later. Fill in the addresses, the user and the key,
# then run `ray up cluster/local.yaml` from the project's folder.
cluster_name: raydebias-lab
provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2]
auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/id_ed25519  # the head gets a copy, to reach the workers

file_mounts:  # not ".", since `ray up` reads all of a mounted folder, whatever is excluded
  ~/raydebias/raydebias: raydebias
  ~/raydebias/pyproject.toml: pyproject.toml
  ~/raydebias/constraints.txt: constraints.txt
  ~/raydebias/README.md: README.md
  ~/raydebias/LICENSE: LICENSE
rsync_exclude: [__pycache__]

setup_commands:
  - test -x ~/venv/bin/pip || python3 -m venv ~/venv
  - cd ~/raydebias && ~/venv/bin/pip install -c constraints.txt -e '.[cluster]'
  - grep -q '~/venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled' >> ~/.bashrc

# `ray stop` ends every Ray process of this user on the machine.
head_start_ray_commands:
  - ray stop
  # Ray's default autoscaler never starts this provider's workers.
  - RAY_enable_autoscaler_v2=0 RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
