class Plugins:
    def __init__(self, given):
        pass

    def find(self, *a):
        return None
