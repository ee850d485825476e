#!/bin/bash
# Starts the operator or its webhook, with the variables that the chart sets.
case $1 in
operator) main=FlinkOperator ;;
webhook) main=admission.FlinkOperatorWebhook ;;
esac
# The standalone jar replaces classes of the operator's, so it comes first.
jars=$(printf '%s:' /opt/operator/flink-kubernetes-standalone* /opt/operator/*)
# shellcheck disable=SC2086 # Each holds several options.
exec java -cp "${jars%:}" $LOG_CONFIG $JVM_ARGS "org.apache.flink.kubernetes.operator.$main"
