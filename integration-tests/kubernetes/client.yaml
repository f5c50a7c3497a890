# Calls the brokers through their Service, as an application would.
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: TOOLS_IMAGE
      command: [sleep, infinity]
      env:
        - {name: TAMIS_BROKER, value: "tamis:7400"}
        - {name: TAMIS_TLS_CA, value: /tls/ca.crt}
        - name: TAMIS_TOKEN
          valueFrom:
            secretKeyRef: {name: tamis-auth, key: admin-token}
      volumeMounts: [{name: tls, mountPath: /tls}]
  volumes:
    - name: tls
      secret: {secretName: tamis-tls, items: [{key: ca.crt, path: ca.crt}]}
