executable = $(ROOT)/load/job.sh
arguments = $(ROOT) $(KIND) $(TOKEN) $(SECRET)
batch_name = $(TOKEN)
log = user.log
request_memory = 64
