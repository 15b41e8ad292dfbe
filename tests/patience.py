PATIENCE = 120
"""The seconds that a test waits for what is bound to happen. No test is a measure of speed."""
