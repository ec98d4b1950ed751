import pytest

from tests.client.support import code_blocks


@pytest.mark.parametrize("page", ["client.md", "recipes.md"])
def test_each_python_example_runs_and_finds_something(page, city_address, capsys):
    names = {}
    for block in code_blocks(page, "python"):
        exec(block.replace("127.0.0.1:50051", city_address), names)
        assert bool(capsys.readouterr().out) == ("print(" in block), block
    names["client"].close()
