import caffe


class Layer(caffe.Layer):
    def setup(self, bottom, top):
        self.seen = None

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)

    def forward(self, bottom, top):
        x = bottom[0].data
        self.seen = x.copy() if self.seen is None else 0.9 * self.seen + 0.1 * x
        top[0].data[...] = self.seen
