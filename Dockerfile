FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/ ./cmd/...

# Alpine brings the CA certificates, and wget for the health check.
FROM alpine:3.22
COPY --from=build /out/ /usr/local/bin/
# A new volume takes its owner from this folder.
RUN mkdir -p /srv/media && chown 65532:65532 /srv/media
USER 65532:65532
EXPOSE 8080
CMD ["worker"]
