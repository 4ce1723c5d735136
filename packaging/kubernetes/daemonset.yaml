apiVersion: v1
kind: Namespace
metadata:
  name: fstrace
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fstrace
  namespace: fstrace
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fstrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fstrace
    spec:
      # fstrace never asks the cluster's API.
      automountServiceAccountToken: false
      # For every process and its mounts.
      hostPID: true
      # For the node's name in captures, and its address for Prometheus.
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: fstrace
          # Build it from the Containerfile, and name your registry here.
          image: registry.example.org/fstrace:0.1.0
          args: [serve, "--listen=$(NODE_IP):9859", --keep=/var/lib/fstrace]
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: metrics
              containerPort: 9859
          readinessProbe:
            tcpSocket:
              port: metrics
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            # The kernel's maps and pools count too, and grow with the node's CPUs.
            limits:
              memory: 512Mi
          volumeMounts:
            - { name: keep, mountPath: /var/lib/fstrace }
            - { name: pod-names, mountPath: /var/log/pods, readOnly: true }
            - { name: debugfs, mountPath: /sys/kernel/debug }
      volumes:
        - name: keep
          hostPath: { path: /var/lib/fstrace, type: DirectoryOrCreate }
        - name: pod-names
          hostPath: { path: /var/log/pods, type: Directory }
        - name: debugfs
          hostPath: { path: /sys/kernel/debug, type: Directory }
