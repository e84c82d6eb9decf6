from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    dependencies = [("jobs", "0031_input_changes")]

    operations = [
        migrations.AddField("bundle", "used_at", models.DateTimeField(db_default=Now())),
        migrations.AddField("job", "curves_removed_at", models.DateTimeField(null=True)),
        migrations.AddField("job", "files_removed_at", models.DateTimeField(null=True)),
        # The rows that exist take the first default, without being rewritten.
        migrations.AddField("job", "predates_expiry", models.BooleanField(db_default=True, default=True)),
        migrations.AlterField("job", "predates_expiry", models.BooleanField(db_default=False, default=False)),
    ]
