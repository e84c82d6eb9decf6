"""Every worker runs this script. TensorFlow finds the others through TF_CONFIG."""

import os

import classifier
import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
print(f"training on {strategy.num_replicas_in_sync} replicas")
with strategy.scope():
    model = classifier.build()

epochs = int(os.environ["EPOCHS"])
model.fit(classifier.training_data(), epochs=epochs, steps_per_epoch=classifier.STEPS_PER_EPOCH, verbose=2)
classifier.report(model)
classifier.wait_for_peers(strategy)
