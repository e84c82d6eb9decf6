"""Every role runs this script, and takes its part from TF_CONFIG."""

import os
import time
from pathlib import Path

import classifier
import tensorflow as tf
import tf_keras as keras

EPOCHS = int(os.environ["EPOCHS"])
CHECKPOINT = Path(os.environ["SLIPWAY_OUTPUT_DIR"], "checkpoint.npz")
cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()


def serve() -> None:
    """Workers and parameter servers do as the chief says, until Slipway stops them."""
    print(f"{cluster.task_type} {cluster.task_id} is serving")
    tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id, protocol="grpc").join()


def lead() -> None:
    with tf.distribute.ParameterServerStrategy(cluster).scope():
        model = classifier.build()
    save = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, _: classifier.save(model.get_weights(), epoch + 1, CHECKPOINT)
    )
    data = classifier.training_data()
    model.fit(data, epochs=EPOCHS, steps_per_epoch=classifier.STEPS_PER_EPOCH, callbacks=[save], verbose=2)
    print("training is done")
    local = classifier.build()  # the trained one has its variables on the parameter server
    classifier.restore(local, CHECKPOINT)
    classifier.report(local)


def evaluate() -> None:
    model, scored = classifier.build(), 0
    while scored < EPOCHS:
        time.sleep(0.5)
        if (epoch := classifier.restore(model, CHECKPOINT)) > scored:
            print(f"scoring the checkpoint of epoch {epoch}")
            classifier.report(model)
            scored = epoch


{"chief": lead, "evaluator": evaluate}.get(cluster.task_type, serve)()
