"""Training that can be stopped at any moment, and carries on with any number of workers."""

import os
import signal
import threading
import time
from pathlib import Path

# A handler would not run while TensorFlow waits for a peer that has stopped, so a thread waits for the signal.
# It must be blocked before TensorFlow starts threads of its own.
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

import classifier  # noqa: E402
import tensorflow as tf  # noqa: E402
import tf_keras as keras  # noqa: E402

OUTPUTS = Path(os.environ["SLIPWAY_OUTPUT_DIR"])
CHECKPOINT = OUTPUTS / "checkpoint.npz"
IS_FIRST = os.environ["SLIPWAY_INDEX"] == "0"


class Checkpoints(keras.callbacks.Callback):
    """All workers hold the same weights, so the first one saves them."""

    def __init__(self) -> None:
        super().__init__()
        self.epoch = 0
        self.weights: list = []
        self.saving = threading.Lock()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.weights = self.model.get_weights()  # a copy, since the model cannot be read once a peer has stopped

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        with self.saving:
            self.epoch = epoch + 1
            if IS_FIRST:
                classifier.save(self.weights, self.epoch, CHECKPOINT)
        time.sleep(float(os.environ["SECONDS_PER_EPOCH"]))  # leaves time to try a preemption or a resize

    def save_when_stopped(self) -> None:
        signal.sigwait({signal.SIGTERM})
        with self.saving:
            if IS_FIRST and self.weights:
                classifier.save(self.weights, self.epoch, CHECKPOINT)
                print(f"stopped; saved epoch {self.epoch}", flush=True)
            time.sleep(1)  # a peer that has not had its own signal yet would fail when this worker leaves
            os._exit(128 + signal.SIGTERM)


checkpoints = Checkpoints()
threading.Thread(target=checkpoints.save_when_stopped, daemon=True).start()

strategy = tf.distribute.MultiWorkerMirroredStrategy()
print(f"training on {strategy.num_replicas_in_sync} replicas")
with strategy.scope():
    model = classifier.build()
checkpoints.epoch = classifier.restore(model, CHECKPOINT)
if checkpoints.epoch:
    print(f"resumed from epoch {checkpoints.epoch}")

model.fit(
    classifier.training_data(),
    initial_epoch=checkpoints.epoch,
    epochs=int(os.environ["EPOCHS"]),
    steps_per_epoch=classifier.STEPS_PER_EPOCH,
    callbacks=[checkpoints],
    verbose=2,
)
classifier.report(model)
if IS_FIRST:
    model.save(OUTPUTS / "model.h5", include_optimizer=False)
    print(f"saved {OUTPUTS / 'model.h5'}")
classifier.wait_for_peers(strategy)
