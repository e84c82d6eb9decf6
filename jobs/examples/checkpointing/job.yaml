setup: pip install --quiet --no-cache-dir --no-deps "tf-keras==2.22.*" scikit-learn  # the sandbox's image has both already
command: python -u train.py
roles:
  worker: {replicas: 2, gpus: 1}
outputs: true
env:
  EPOCHS: "20"
  LEARNING_RATE: "0.02"
  SECONDS_PER_EPOCH: "1"
  TF_USE_LEGACY_KERAS: "1"
