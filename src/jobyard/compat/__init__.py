"""The `condor_*` look-alikes: HTCondor's flags and output over a yard. See docs/reference/look-alikes.md."""
