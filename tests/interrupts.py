"""Ctrl-C at a chosen step."""


def interrupt_at(monkeypatch, optimizer_class, call):
    advance, calls = optimizer_class.advance, iter(range(10**9))

    def advance_or_interrupt(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(optimizer_class, "advance", advance_or_interrupt)
