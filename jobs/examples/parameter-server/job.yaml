setup: pip install --quiet --no-cache-dir --no-deps "tf-keras==2.22.*" scikit-learn  # the sandbox's image has both already
command: python -u train.py
roles:
  chief: {replicas: 1, gpus: 0}
  ps: {replicas: 1, gpus: 0}
  worker: {replicas: 2, gpus: 1}
  evaluator: {replicas: 1, gpus: 0}
outputs: true  # the evaluator reads the chief's checkpoints there
env:
  EPOCHS: "8"
  LEARNING_RATE: "0.02"
  TF_USE_LEGACY_KERAS: "1"
  GRPC_FAIL_FAST: use_caller
