def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="run each benchmark on a small input")
