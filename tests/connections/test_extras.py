import sys

import pytest


@pytest.mark.parametrize(
    ("address", "library", "extra"),
    [
        ("sftp://u@127.0.0.1:9/x.csv", "asyncssh", "sftp"),
        ("mysql://u@127.0.0.1:9/shop/t", "pymysql", "mysql"),
        ("postgresql://u@127.0.0.1:9/shop/t", "adbc_driver_manager", "postgresql"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(local, monkeypatch, address, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    said = local.cli("load", address, "t")
    assert (said.status, f"pip install '.[{extra}]'" in said.out + said.err) == (1, True)
