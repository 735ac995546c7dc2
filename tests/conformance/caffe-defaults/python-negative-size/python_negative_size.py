import caffe


class Layer(caffe.Layer):
    def setup(self, bottom, top):
        self.seen = None

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)

    def forward(self, bottom, top):
        x = bottom[0].data
        top[0].data[...] = x + (x.shape[1] - 12) // 2
