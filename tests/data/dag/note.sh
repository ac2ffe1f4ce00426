#!/bin/sh
for word in "$@"; do printf '[%s]' "$word"; done >> scripts.txt
echo >> scripts.txt
