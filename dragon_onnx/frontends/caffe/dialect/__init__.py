"""The layers of Dragon's dialect, which mean what its 2019 operators compute."""
