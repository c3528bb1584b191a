self-hosted-runner:
  labels: [npu, rocm]
