"""OpenPBS and PBS Professional, through qsub, qstat, qselect, qdel and qsig. Job history is optional."""

from .driver import Pbs

__all__ = ["Pbs"]
