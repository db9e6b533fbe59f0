"""One function a rule. Each reads its inputs, calls the library and writes its output."""
