# An autoscaling Ray cluster on AWS: `ray up cluster.yaml`, from this folder. See docs/sweeps.md.
# First replace MY-BUCKET, twice, create the two instance profiles,
# and raise the quota "All G and VT Spot Instance Requests", which is 0 on a new account, to 16.
cluster_name: weaktag
auth_mode: token
max_workers: 4
upscaling_speed: 4
idle_timeout_minutes: 5

# No security group is named, so Ray makes one that admits SSH and the cluster's own nodes.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs drivers, trials and MLflow. Declaring no CPU keeps fits off it.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: weaktag-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      IamInstanceProfile: {Name: weaktag-worker}
      MetadataOptions: {HttpTokens: required}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

file_mounts:
  ~/weaktag: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -q && sudo apt-get -o DPkg::Lock::Timeout=600 install -qy python3-venv
  - python3 -m venv ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc
  - cd ~/weaktag && ~/venv/bin/pip install -q -c requirements-dev.txt -e . boto3
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # Only drivers talk to MLflow, and they run here, so it listens on loopback. Under gunicorn it serves only the
  # pages and the tracking API, and not the assistant, which can run a shell. It answers only under a secret path,
  # since a forwarded port is open to every account on your own machine.
  - test -s ~/mlflow.token || (umask 077 && python3 -c 'import secrets; print(secrets.token_hex(16))' > ~/mlflow.token)
  - >-
    curl -so /dev/null http://127.0.0.1:5000 ||
    (MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    MLFLOW_STATIC_PREFIX=/$(cat ~/mlflow.token)
    setsid nohup mlflow server --host 127.0.0.1 --port 5000 --workers 2 --gunicorn-opts=--timeout=600
    --backend-store-uri sqlite:///$HOME/mlflow.db --artifacts-destination s3://MY-BUCKET/mlflow
    > ~/mlflow.log 2>&1 < /dev/null & sleep 5)
  # Jobs inherit this folder and these variables.
  - >-
    ulimit -n 65536 && cd ~/weaktag &&
    WEAKTAG_STORE=s3://MY-BUCKET/store MLFLOW_TRACKING_URI=http://127.0.0.1:5000/$(cat ~/mlflow.token)
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536 && cd ~/weaktag &&
    RAY_USAGE_STATS_ENABLED=0 RAY_num_workers_soft_limit=4
    ray start --address=$RAY_HEAD_IP:6379
