# Qualifies one Ascend node, with all its cards. IMAGE is your jobs' image with the suites added.
#   NODE=n17 CARDS=8 IMAGE=... envsubst < qualify-job.yaml | kubectl create -f -
apiVersion: batch/v1
kind: Job
metadata:
  generateName: accel-qualify-
spec:
  backoffLimit: 0 # a second try could hide a fault that comes and goes
  activeDeadlineSeconds: 7200
  template:
    spec:
      nodeName: "${NODE}" # this also reaches a cordoned node
      restartPolicy: Never
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: qualify
          image: "${IMAGE}"
          # As arguments, so that the image's entry point still sources CANN.
          args: [accel-testkit, qualify, --expect-cards, "${CARDS}", --out, /results]
          env:
            - name: ACCEL_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits:
              huawei.com/Ascend910: "${CARDS}"
          volumeMounts:
            - {name: results, mountPath: /results}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: driver, mountPath: /usr/local/Ascend/driver, readOnly: true}
            - {name: npu-smi, mountPath: /usr/local/bin/npu-smi, readOnly: true}
      volumes:
        - name: results
          hostPath: {path: /var/log/accel-qualify, type: DirectoryOrCreate}
        - name: shared-memory
          emptyDir: {medium: Memory}
        - name: driver
          hostPath: {path: /usr/local/Ascend/driver, type: Directory}
        - name: npu-smi
          hostPath: {path: /usr/local/bin/npu-smi, type: File}
