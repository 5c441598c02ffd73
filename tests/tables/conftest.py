import pytest


@pytest.fixture
def save(tmp_path):
    """Return a function that writes text or bytes to a new file and gives its path."""

    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}-{name}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def column(save):
    """Return a function that saves cells as column `name`, beside two ordinary columns."""

    def write(cells, name="x", separator=","):
        rows = [(name, "other", "y")]
        rows += [(f'"{cell}"', str(i % 3), "ab"[i % 2]) for i, cell in enumerate(cells)]
        return save("".join(separator.join(row) + "\n" for row in rows))

    return write
