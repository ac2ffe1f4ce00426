"""HTCondor submit files to job descriptions. See docs/reference/submit-files.md."""

from jobyard.submit.reader import read_submit_file
from jobyard.submit.submission import Submission

__all__ = ["Submission", "read_submit_file"]
