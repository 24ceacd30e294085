# What every test installs the chart with. One small machine has all the pods.
image: {repository: localhost/forkpen, tag: dev, pullPolicy: Never}
database: {existingSecret: database}
bucket: {existingSecret: bucket}
settings:
  upstream-ca: [/etc/internet/ca.pem]
extraVolumes: [{name: internet, configMap: {name: internet}}]
extraVolumeMounts: [{name: internet, mountPath: /etc/internet}]
replicas:
  resources: {requests: {cpu: 200m, memory: 256Mi}}
nodes:
  memory: 2Gi
  resources: {requests: {cpu: 200m}}
  settings: {pool-size: 0}
