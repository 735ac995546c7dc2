import pytest

from dragon_onnx.lowering.source import HandlerTable


def test_a_second_handler_for_a_type_is_an_error():
    table = HandlerTable()
    table.adding(["A", "B"], str)(len)
    with pytest.raises(ValueError, match="'B' has a handler"):
        table.adding(["B"], str)(abs)
    assert table == {"A": str(len), "B": str(len)}
