package worker

import (
	"context"
	"errors"

	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/files/artifact"
	"github.com/sumeq/sumeq/internal/files/s3store"
)

// openCopier returns a copier into SUMEQ_SAVE_URL.
func openCopier(ctx context.Context, cfg config.Worker, sumeURL string) (*artifact.Copier, error) {
	if dir := cfg.SaveFolder(); dir != "" {
		return artifact.ToSharedFolder(dir, sumeURL), nil
	}
	bucket, err := s3store.Open(ctx, cfg.SaveURL)
	if err != nil {
		return nil, err
	}
	return artifact.ToStore(bucket, sumeURL), nil
}

// CheckBucket proves that the bucket in SUMEQ_SAVE_URL takes a file, and says what it has found.
func CheckBucket(ctx context.Context, cfg config.Worker) (string, error) {
	if cfg.SaveURL == "" || cfg.SaveFolder() != "" {
		return "", errors.New("SUMEQ_SAVE_URL: names no bucket")
	}
	bucket, err := s3store.Open(ctx, cfg.SaveURL)
	if err != nil {
		return "", err
	}
	defer bucket.Close()
	mayDelete, err := bucket.Check(ctx)
	if err != nil {
		return "", err
	} else if !mayDelete {
		return "takes files. This key may not delete, so erasing a request that has a copy cannot finish", nil
	}
	return "takes files", nil
}
