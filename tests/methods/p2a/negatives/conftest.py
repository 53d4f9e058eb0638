import pytest

from tests.methods.p2a.negatives.chat_server import ChatServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("VCL_API_KEY", raising=False)
    monkeypatch.setattr("vcl.methods.p2a.negatives.chat.PAUSES", (0, 0, 0))
    with ChatServer() as server:
        yield server
