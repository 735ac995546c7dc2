"""Caffe: BVLC's nets, the common forks, and Dragon's dialect."""
