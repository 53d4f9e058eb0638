from vcl.environment import step_environment


def test_a_steps_threads_do_not_spin_unless_the_user_asks(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    assert step_environment()["OMP_WAIT_POLICY"] == "passive"
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert step_environment()["OMP_WAIT_POLICY"] == "active"
