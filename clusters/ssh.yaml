# Your own Linux machines. Each needs sshd, rsync, curl and NVIDIA's driver 580+; the head tmux too.
# Fill in the placeholders, and run Ray's and vcl's commands from the root of the checkout.
cluster_name: vcl
auth_mode: token

provider:
  type: local
  # Every machine runs steps. To spare the head, add --num-cpus=0 to its start command.
  head_ip: <HEAD_IP>
  # [] for a cluster of one machine.
  worker_ips: [<WORKER_IP>]

auth:
  ssh_user: <USER>
  # Ray copies this key to the head, which starts the workers with it. Use one made for the purpose.
  ssh_private_key: <KEY_FILE>

# Not the whole folder, since Ray reads every mounted file, excluded or not, to hash it.
file_mounts:
  ~/vcl-checkout/vcl: vcl
  ~/vcl-checkout/sweeps: sweeps
  ~/vcl-checkout/launch: launch
  ~/vcl-checkout/pyproject.toml: pyproject.toml
  ~/vcl-checkout/constraints.txt: constraints.txt
  ~/vcl-checkout/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/0.13.15/install.sh | sh
  - test -d ~/vcl-env || ~/.local/bin/uv venv --python 3.11 ~/vcl-env
  - grep -q vcl-env ~/.bashrc || echo 'source ~/vcl-env/bin/activate' >> ~/.bashrc
  - >-
    cd ~/vcl-checkout && ~/.local/bin/uv pip install --python ~/vcl-env
    -c constraints.txt -e '.[cluster,s3,transformers]'
head_setup_commands: []
worker_setup_commands: []

# Ray remembers a cluster of this kind in the laptop's /tmp alone, and after a reboot would start
# it afresh. So a head that runs is left as it is.
# Version 2 of Ray's autoscaler, its default, never starts a worker over SSH.
# The other variables hide the GPUs from a step that asks for none, and stop idle threads spinning.
head_start_ray_commands:
  - >-
    pgrep -x -u "$(id -u)" gcs_server || { ulimit -n "$(ulimit -Hn)";
    RAY_enable_autoscaler_v2=0 RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1 OMP_WAIT_POLICY=passive
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml; }
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1 OMP_WAIT_POLICY=passive
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
