from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0032_expiry")]

    operations = [
        migrations.AddIndex(
            "job",
            models.Index(
                fields=["team", "finished_at"], condition=models.Q(finished_at__isnull=False), name="finished_jobs"
            ),
        )
    ]
