from tests.mock_gpu import aten

aten.install()
