import keras
from keras import layers


@keras.saving.register_keras_serializable()
class Autoencoder(keras.Model):
    def __init__(self, latent=2, **kwargs):
        super().__init__(**kwargs)
        self.latent = latent
        self.encoder = keras.Sequential([layers.Dense(5, activation="relu"), layers.Dense(latent)])
        self.decoder = keras.Sequential(
            [layers.Dense(5, activation="relu"), layers.Dense(6, activation="sigmoid")]
        )

    def call(self, x):
        return self.decoder(self.encoder(x))

    def get_config(self):
        return {**super().get_config(), "latent": self.latent}
