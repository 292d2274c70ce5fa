from directory import verify
from directory.policy import batch

POLICY = {"policy_id": "p"}


def test_reports_keep_input_order_across_groups_and_formats(monkeypatch):
    monkeypatch.setattr(batch, "_MAX_QUEUED_BYTES", 150)
    inputs = [{"trace_id": str(index), "agent_name": "a", "workflow": "w", "steps": []} for index in range(9)]
    inputs[4] = {"trace_id": "4", "messages": [{"role": "assistant", "content": "Hello."}]}
    inputs[6] = {"unknown": 1}
    report = verify(*inputs, policy=POLICY)
    assert [result.trace_id for result in report.reports] == ["0", "1", "2", "3", "4", "5", "7", "8"]
    assert [error.source_path for error in report.errors] == ["trace-7"]
