#!/bin/bash
# In native mode, the arguments are the whole command.
exec "$@"
