setup: pip install --quiet --no-cache-dir --no-deps "tf-keras==2.22.*" scikit-learn  # the sandbox's image has both already
command: python -u train.py
roles:
  worker: {replicas: 2, gpus: 1}
env:
  EPOCHS: "15"
  LEARNING_RATE: "0.02"
  TF_USE_LEGACY_KERAS: "1"
