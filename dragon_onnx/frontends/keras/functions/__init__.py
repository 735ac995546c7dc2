"""The functions of TensorFlow and Keras, for operator layers and for the code in a model."""
