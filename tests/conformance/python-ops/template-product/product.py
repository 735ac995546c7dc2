import dragon.core.workspace as ws


class Product:
    def setup(self, inputs, outputs):
        pass

    def run(self, inputs, outputs):
        x1, x2 = [ws.FetchTensor(name) for name in inputs]
        ws.FeedTensor(outputs[0], x1 * x2)

    def grad(self, inputs, outputs):
        x1, x2, dy = [ws.FetchTensor(name) for name in inputs]
        for name, other in zip(outputs, (x2, x1)):
            ws.FeedTensor(name, other * dy)
