apiVersion: v1
kind: Secret
metadata: {name: bucket}
stringData:
  AWS_ACCESS_KEY_ID: tamis-test
  AWS_SECRET_ACCESS_KEY: tamis-test-password
  AWS_ENDPOINT: http://minio:9000
  AWS_ALLOW_HTTP: "true"
---
apiVersion: v1
kind: Service
metadata: {name: minio}
spec:
  selector: {app: minio}
  ports: [{port: 9000}]
---
apiVersion: v1
kind: Pod
metadata: {name: minio, labels: {app: minio}}
spec:
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  containers:
    - name: minio
      image: TOOLS_IMAGE
      # MinIO takes a folder of its drive for a bucket.
      command: [bash, -c, "mkdir -p /data/tamis && exec minio server /data --address :9000"]
      env:
        - {name: MINIO_ROOT_USER, value: tamis-test}
        - {name: MINIO_ROOT_PASSWORD, value: tamis-test-password}
        - {name: MINIO_UPDATE, value: "off"}
        - {name: MINIO_CALLHOME_ENABLE, value: "off"}
        - {name: MINIO_BROWSER, value: "off"}
      readinessProbe:
        httpGet: {path: /minio/health/cluster, port: 9000}
        periodSeconds: 2
        timeoutSeconds: 5
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
